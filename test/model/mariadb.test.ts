import { range } from '../support/app.js';
import { describeModel } from './suite.js';

describeModel('mariadb', range(8, 201));
